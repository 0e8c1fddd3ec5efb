-- Calls every function in reach with random values, and returns some for the server to turn into a reply.
-- What the codecs write is damaged and read back, since noise alone would not get far into a decoder.
local CALLS = 1500

-- Its own generator, because `math.randomseed` is among the functions that it calls.
local state = ARGV[1] % 2147483646 + 1
local function draw(limit)
  state = state * 48271 % 2147483647
  return state % limit + 1
end
local function pick(options) return options[draw(#options)] end

local small = { 0, 1, 1, 2, 3, 8, 14, 33, 100, -1, -2, 0.5, -0.0 }
local large = {
  255, 256, 7990, 8000, 65536, 2 ^ 31 - 1, 2 ^ 31, -2 ^ 31, 2 ^ 32, 2 ^ 53, 2 ^ 63, -2 ^ 63, 2 ^ 64,
  1e14, 99999999999999.5, 1e-5, 1e308, 5e-324, 1 / 0, -1 / 0, 0 / 0,
}
local fields = {
  "ok", "err", "double", "map", "set", "big_number", "verbatim_string", "format", "string", "__is_cjson_array",
  "__mode", "__index", "n",
}
local dialects = {
  { "a", "b", "1", " ", "\0", "\255", "\r\n", "on", "off", "null", "get", "set", "ping", "count", "collect", "step" },
  { "a", ".", "%a", "%d", "%b", "%f", "%1", "%0", "%z", "%", "(", ")", "()", "[", "[^", "]", "^", "$", "*", "-", "?" },
  { "%", "%s", "%q", "%d", "%c", "%x", "%g", "%99.99f", "%-099.99", "%#", "%5", "e", "i" },
  { "b", "B", "h", "i", "I", "l", "T", "f", "d", "x", "c", "c0", "s", "<", ">", "!", "0", "3", "16", "32", "2147483647" },
  { "{", "}", "[", "]", ":", ",", '"', '"a"', "\\", "\\u", "d83d", "\\ude00", "-", "0x", "1", ".", "e", "p", "nan", "true" },
  { "\145", "\129", "\161", "\192", "\193", "\202", "\203", "\207", "\217", "\219", "\220", "\221", "\223", "\255", "\0" },
}

local function text()
  local dialect, pieces = pick(dialects), {}
  for index = 1, draw(8) - 1 do pieces[index] = pick(dialect) end
  return table.concat(pieces)
end

local function value(depth, numbers)
  local kind = draw(depth > 0 and 12 or 9)
  if kind <= 3 then return text() end
  if kind <= 5 then return pick(small) end
  if kind <= 7 then return pick(numbers) end
  if kind == 8 then return pick({ true, false, cjson.null, type, coroutine.create(text), bit }) end
  if kind == 9 then return nil end
  local made = {}
  for index = 1, draw(5) - 1 do
    local key = kind == 10 and index or kind == 11 and pick(fields) or value(depth - 1, small)
    if key ~= nil then made[key] = value(depth - 1, numbers) end
  end
  if draw(20) == 1 then setmetatable(made, { [pick(fields)] = value(0, small) }) end
  return made
end

local function damage(bytes)
  local at = draw(#bytes + 1)
  return bytes:sub(1, at - 1) .. pick({ "", text(), string.char(draw(256) - 1) }) .. bytes:sub(at + draw(3) - 1)
end

local names, functions = {}, {}
local function collect(prefix, library)
  for name, member in pairs(library) do
    if type(member) == "function" then
      names[#names + 1], functions[prefix .. name] = prefix .. name, member
    elseif type(member) == "table" and prefix == "" and name ~= "_G" then
      collect(name .. ".", member)
    end
  end
end
collect("", _G)
collect("own_cjson.", cjson.new())
table.sort(names)
assert(functions["struct.pack"] and functions["redis.call"] and functions.unpack)
-- Its reader would be called for ever.
functions.load = loadstring

-- These work for as long as their second argument tells them to.
local counting = { ["string.rep"] = true, ["table.insert"] = true }

local function call_any()
  local name = pick(names)
  local arguments, count = {}, draw(5) - 1
  for index = 1, count do arguments[index] = value(2, large) end
  if counting[name] and not (math.abs(tonumber(arguments[2]) or 0) < 1000) then return end
  local _, result = pcall(functions[name], unpack(arguments, 1, count))
  if type(result) == "function" then pcall(result) end
end

local function read_back(write, read, ...)
  local is_written, bytes = pcall(write, ...)
  if is_written then
    pcall(read, bytes)
    pcall(read, damage(bytes))
  end
end

local actions = {
  call_any, call_any, call_any, call_any,
  function() read_back(cjson.encode, cjson.decode, value(3, large)) end,
  function() read_back(cmsgpack.pack, cmsgpack.unpack, value(3, large), value(1, large)) end,
  function()
    local format = pick(dialects[4]) .. pick(dialects[4]) .. pick(dialects[4])
    local function read(bytes) return struct.unpack(format, bytes, pick(pick({ { 1 }, small, large }))) end
    read_back(struct.pack, read, format, pick(large), value(0, large), value(0, large))
  end,
  function() pcall(string[pick({ "find", "match", "gsub" })], text(), text(), value(1, large)) end,
}
for _ = 1, CALLS do pick(actions)() end

local reply = {}
for index = 1, 50 do reply[index] = value(3, large) or false end
return reply
