-- Turns the globals into what scripts see. `sandbox.rs` gives the reasons, and the natives.
local native, api, loading_api = ...
local _G, error, getmetatable, pairs, setmetatable = _G, error, getmetatable, pairs, setmetatable
local concat, loadstring, type, xpcall = table.concat, loadstring, type, xpcall

-- An empty table that reads as `contents`. Its metatable is out of every script's reach.
local function seal(contents, shown_metatable)
  return setmetatable({}, {
    __index = contents,
    __newindex = native.refuse_write,
    __metatable = shown_metatable or false,
    [native.seal_mark] = true,
  })
end

local function strict(contents)
  return setmetatable(contents, { __index = native.refuse_read })
end

local globals = {}
for name in ([[
  _VERSION assert collectgarbage error gcinfo getmetatable ipairs next pairs pcall rawequal rawget
  rawset select setmetatable tonumber tostring type unpack
]]):gmatch("%S+") do
  globals[name] = _G[name]
end

-- Lua takes whatever starts with an escape for bytecode. After a blank, it is a syntax error.
function globals.loadstring(text, name)
  if type(text) == "string" and text:byte() == 27 then
    return loadstring(" " .. text, name or text)
  end
  return loadstring(text, name)
end

-- Lua's own `load` runs the reader in the middle of parsing, when the collector can free the parser's data.
function globals.load(read, name)
  local pieces = {}
  for piece in read do
    if piece == "" then break end
    if type(piece) ~= "string" and type(piece) ~= "number" then
      return nil, "reader function must return a string"
    end
    pieces[#pieces + 1] = piece
  end
  return globals.loadstring(concat(pieces), name or "=(load)")
end

-- No hook runs while a hook's error is handled, so a handler could otherwise outlast being stopped.
function globals.xpcall(body, handler)
  return xpcall(body, function(problem)
    if native.is_stopped() then return problem end
    return handler(problem)
  end)
end

for name in ("bit cjson cmsgpack coroutine math string struct table"):gmatch("%S+") do
  globals[name] = seal(_G[name])
end
globals.os = seal({ clock = os.clock })
globals.redis = seal(api)
globals.server = globals.redis
getmetatable("").__metatable = seal({ __index = globals.string })

local sealed_api = seal(strict(loading_api))
local loading_globals = strict({ redis = sealed_api, server = sealed_api })

globals._G = seal(strict(globals), seal({}))

-- A script that provably changes neither the globals nor `redis` reads both without the detour through a seal.
local trusting_globals = strict({})
for name, value in pairs(globals) do trusting_globals[name] = value end
trusting_globals.redis, trusting_globals.server = api, api

return globals._G, globals, trusting_globals, loading_globals
