//! Reading the log: merging its files by record number, and telling a torn tail from damage.
//!
//! The history ends at the first record that is missing. That is damage if the record is known to have been on
//! the disk: the manifest or a later record says so. Otherwise it is a tail that a crash tore, and nothing in it
//! was promised to survive.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem;
use tutti_core::Millis;

use super::LogFolder;
use super::manifest::{Generation, Manifest};
use super::record::{FILE_HEADER_BYTES, HEADER_BYTES, Header, RECORD_MAGIC, checksum, file_header};
use crate::disk::Cursor;
use crate::error::{Context, Error, Result};

const BUFFER_BYTES: usize = 256 * 1024;
/// The unit in which a crash loses writes.
const SECTOR_BYTES: u64 = 512;
const CUT_HINT: &str = "`tutti-server cut at-damage` drops the history from there on";

pub struct Record<'a> {
    pub number: u64,
    pub time: Millis,
    /// Whole commands, which start in database 0.
    pub payload: &'a [u8],
    pub path: &'a Path,
    /// Where the payload starts.
    pub offset: u64,
}

impl Record<'_> {
    /// What it takes in its file.
    pub fn size(&self) -> u64 {
        (HEADER_BYTES + self.payload.len()) as u64
    }
}

/// How the history ends.
pub struct Ending {
    /// The manifest with every generation sealed, and without those that hold nothing.
    pub sealed: Manifest,
    pub last: u64,
    /// The files that go on beyond the last record, and from where.
    pub tails: Vec<(PathBuf, u64)>,
    /// Set if the tails are more than a crash can have left.
    pub damage: Option<Error>,
    /// The files that are missing or lack their header, by index. That is damage too.
    pub(super) lost: Vec<(Generation, usize)>,
}

enum Head {
    Record(Header),
    End,
    Unreadable,
}

struct FileReader {
    path: PathBuf,
    input: BufReader<Cursor>,
    size: u64,
    salt: u32,
    /// Where `head` starts.
    offset: u64,
    head: Head,
    payload: Vec<u8>,
    /// The highest `synced` that it has met.
    synced: u64,
}

impl FileReader {
    fn open(folder: &LogFolder, generation: &Generation, index: usize) -> Result<Self> {
        let path = folder.log_path(generation.number, index);
        let cursor = folder.disk.read(&path)?;
        let size = cursor.file.size().cannot("read", &path)?;
        let (mut input, mut header) = (BufReader::with_capacity(BUFFER_BYTES, cursor), Vec::new());
        let mut start = input.by_ref().take(FILE_HEADER_BYTES as u64);
        start.read_to_end(&mut header).cannot("read", &path)?;
        if header != file_header(generation.salt, index) {
            return Err(Error::unusable(&path, 0, "it is not the file that the manifest names"));
        }
        let (salt, offset, payload) = (generation.salt, header.len() as u64, Vec::new());
        let mut reader =
            Self { path, input, size, salt, offset, head: Head::End, payload, synced: 0 };
        reader.advance()?;
        Ok(reader)
    }

    fn advance(&mut self) -> Result {
        loop {
            if let Head::Record(header) = self.head {
                self.offset += HEADER_BYTES as u64 + header.length;
            }
            self.head = self.read_head().cannot("read", &self.path)?;
            if !matches!(self.head, Head::Record(Header { number: 0, .. })) {
                return Ok(());
            }
        }
    }

    fn read_head(&mut self) -> io::Result<Head> {
        let Some(room) = (self.size - self.offset).checked_sub(HEADER_BYTES as u64) else {
            return Ok(if self.offset == self.size { Head::End } else { Head::Unreadable });
        };
        let mut bytes = [0; HEADER_BYTES];
        self.input.read_exact(&mut bytes)?;
        let Some(header) = Header::decode(&bytes, self.salt).filter(|it| it.length <= room) else {
            return Ok(Head::Unreadable);
        };
        self.synced = self.synced.max(header.synced);
        self.payload.resize(header.length as usize, 0);
        self.input.read_exact(&mut self.payload)?;
        let is_intact = checksum([&self.payload[..]]) == header.checksum;
        Ok(if is_intact { Head::Record(header) } else { Head::Unreadable })
    }

    /// Searches the rest for headers. Tells whether one follows bad bytes that a crash cannot have left: it
    /// leaves a short file, or zeros up to the end of a sector. After a failed sync they may end at a header.
    fn survey(&mut self) -> io::Result<bool> {
        let (mut start, mut window) = (self.offset, Vec::new());
        let (mut first_hole, mut first_header) = (None, None);
        while start < self.size {
            self.input.seek(SeekFrom::Start(start))?;
            window.clear();
            let overlapping = (BUFFER_BYTES + HEADER_BYTES) as u64;
            self.input.by_ref().take(overlapping).read_to_end(&mut window)?;
            for at in memmem::find_iter(&window, &RECORD_MAGIC) {
                let Some(header) = Header::decode(&window[at..], self.salt) else { continue };
                self.synced = self.synced.max(header.synced);
                // Windows overlap, so a header at the start of one was met in the one before.
                if at > 0 && first_header.is_none() {
                    first_header = Some((start + at as u64, window[at - 1] == 0));
                }
            }
            let first_end = (SECTOR_BYTES - 1 - start % SECTOR_BYTES) as usize;
            let mut ends = (first_end..window.len()).step_by(SECTOR_BYTES as usize);
            first_hole =
                first_hole.or_else(|| Some(start + ends.find(|&at| window[at] == 0)? as u64));
            start += BUFFER_BYTES as u64;
        }
        let is_followed = first_header.is_some_and(|(at, follows_zero)| {
            !follows_zero && first_hole.is_none_or(|hole| at < hole)
        });
        Ok(is_followed && matches!(self.head, Head::Unreadable))
    }

    /// The lower, the likelier that a missing record belongs here.
    fn alibi(&self) -> u8 {
        match self.head {
            Head::Unreadable => 0,
            Head::End => 1,
            Head::Record(_) => 2,
        }
    }
}

/// Visits the records in order, until they end or `visit` declines one.
pub fn read(
    folder: &LogFolder,
    manifest: &Manifest,
    mut visit: impl FnMut(Record) -> Result<bool>,
) -> Result<Ending> {
    let sealed = Manifest { base: manifest.base, logs: Vec::new() };
    let mut ending = Ending {
        sealed,
        last: manifest.base.through,
        tails: Vec::new(),
        damage: None,
        lost: Vec::new(),
    };
    let (mut is_wanted, mut is_damaged, mut synced) = (true, false, 0);
    let mut suspect: Option<(u8, PathBuf, u64)> = None;
    for generation in &manifest.logs {
        let mut files = Vec::new();
        for index in 0..generation.files {
            match FileReader::open(folder, generation, index) {
                Ok(file) => files.push(file),
                Err(Error::Io { verb, path, cause }) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::Io { verb, path, cause });
                }
                Err(_) => ending.lost.push((*generation, index)),
            }
        }
        let before = ending.last;
        while is_wanted && !is_damaged && generation.last != Some(ending.last) {
            let next = files.iter_mut().find_map(|file| match file.head {
                Head::Record(header) if header.number == ending.last + 1 => Some((file, header)),
                _ => None,
            });
            let Some((file, Header { number, time, .. })) = next else { break };
            let offset = file.offset + HEADER_BYTES as u64;
            is_wanted =
                visit(Record { number, time, payload: &file.payload, path: &file.path, offset })?;
            if is_wanted {
                ending.last = number;
                file.advance()?;
            }
        }
        if ending.last > before {
            ending.sealed.logs.push(Generation { last: Some(ending.last), ..*generation });
            suspect = None;
        }
        if generation.last == Some(ending.last) {
            continue;
        }
        is_damaged |= generation.last.is_some();
        for file in &mut files {
            if !matches!(file.head, Head::End) {
                is_damaged |= file.survey().cannot("read", &file.path)?;
                ending.tails.push((file.path.clone(), file.offset));
            }
            synced = synced.max(file.synced);
            if suspect.as_ref().is_none_or(|&(alibi, ..)| file.alibi() < alibi) {
                suspect = Some((file.alibi(), file.path.clone(), file.offset));
            }
        }
    }
    if let Some(&(generation, index)) = ending.lost.first() {
        let reason =
            format!("the file is missing, or is not the one that the manifest names; {CUT_HINT}");
        ending.damage =
            Some(Error::unusable(&folder.log_path(generation.number, index), 0, reason));
    } else if is_wanted
        && (is_damaged || synced > ending.last)
        && let Some((_, path, offset)) = suspect
    {
        let reason =
            format!("record {} of the log is damaged or missing; {CUT_HINT}", ending.last + 1);
        ending.damage = Some(Error::unusable(&path, offset, reason));
    }
    Ok(ending)
}
