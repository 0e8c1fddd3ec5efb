//! What a write did to a key, in the words of Redis's keyspace notifications.

bitflags::bitflags! {
    /// The classes that `notify-keyspace-events` selects from.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClass: u16 {
        const GENERIC = 1 << 0;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const STREAM = 1 << 6;
        const EXPIRED = 1 << 7;
        /// Publishes each event on its key's channel.
        const BY_KEY = 1 << 14;
        /// Publishes each key on its event's channel.
        const BY_EVENT = 1 << 15;
    }
}

macro_rules! events {
    ($($class:ident { $($event:ident = $name:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event {
            /// A change that Redis announces to nobody, such as an `XACK`.
            Unannounced,
            $($($event,)*)*
        }

        impl Event {
            pub fn name(self) -> &'static str {
                match self {
                    Self::Unannounced => "",
                    $($(Self::$event => $name,)*)*
                }
            }

            pub fn class(self) -> EventClass {
                match self {
                    Self::Unannounced => EventClass::empty(),
                    $($(Self::$event)|* => EventClass::$class,)*
                }
            }
        }
    };
}

events! {
    GENERIC {
        Del = "del",
        Expire = "expire",
        Persist = "persist",
        RenameFrom = "rename_from",
        RenameTo = "rename_to",
        MoveFrom = "move_from",
        MoveTo = "move_to",
        CopyTo = "copy_to",
    }
    STRING {
        Set = "set",
        SetRange = "setrange",
        IncrBy = "incrby",
        IncrByFloat = "incrbyfloat",
        Append = "append",
        SetBit = "setbit",
        PfAdd = "pfadd",
    }
    LIST {
        LPush = "lpush",
        RPush = "rpush",
        LPop = "lpop",
        RPop = "rpop",
        LInsert = "linsert",
        LSet = "lset",
        LRem = "lrem",
        LTrim = "ltrim",
        SortStore = "sortstore",
    }
    SET {
        SAdd = "sadd",
        SRem = "srem",
        SPop = "spop",
        SInterStore = "sinterstore",
        SUnionStore = "sunionstore",
        SDiffStore = "sdiffstore",
    }
    HASH {
        HSet = "hset",
        HDel = "hdel",
        HIncrBy = "hincrby",
        HIncrByFloat = "hincrbyfloat",
        HExpire = "hexpire",
        HPersist = "hpersist",
        HExpired = "hexpired",
    }
    SORTED_SET {
        ZAdd = "zadd",
        ZIncr = "zincr",
        ZRem = "zrem",
        ZPopMin = "zpopmin",
        ZPopMax = "zpopmax",
        ZRemRangeByScore = "zremrangebyscore",
        ZRemRangeByRank = "zremrangebyrank",
        ZRemRangeByLex = "zremrangebylex",
        ZRangeStore = "zrangestore",
        ZInterStore = "zinterstore",
        ZUnionStore = "zunionstore",
        ZDiffStore = "zdiffstore",
        GeoSearchStore = "geosearchstore",
        GeoRadiusStore = "georadiusstore",
    }
    STREAM {
        XAdd = "xadd",
        XDel = "xdel",
        XTrim = "xtrim",
        XSetId = "xsetid",
        XGroupCreate = "xgroup-create",
        XGroupSetId = "xgroup-setid",
        XGroupDestroy = "xgroup-destroy",
        XGroupCreateConsumer = "xgroup-createconsumer",
        XGroupDelConsumer = "xgroup-delconsumer",
    }
    EXPIRED {
        Expired = "expired",
    }
}
