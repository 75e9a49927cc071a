-- Servers reload code by clearing `package.loaded`. What recognises the tables that the program
-- still holds must outlive that, so it is kept in the Lua state's registry.

local registry = debug.getregistry()

---@generic T
---@param name string
---@param value T
---@return T first The value that this name was first given.
return function(name, value)
  name = "mongo_occ.lasting." .. name
  registry[name] = registry[name] or value
  return registry[name]
end
