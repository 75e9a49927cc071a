-- A client's connection joined to one to the server, and what each fault does to the pair.
local Peer = require "spec.support.proxy.peer"
local rules = require "spec.support.proxy.rules"
local socket = require "socket"
local wire = require "spec.support.proxy.wire"

local Link = {}
Link.__index = Link

local links = {}
local refuse_until = 0

-- A link's sender is a member's port, or this.
local CLIENT = "client"
local silent_senders = {}

-- A standalone's read ends with a write that matches nothing, which rules for writes must not take.
local function name_of(message)
  local is_flush = #message < 1000 and message:find("mongo_occ: journal flush", 1, true)
  return is_flush and "flush" or wire.command_name(message)
end

function Link.accept(connection, server_port)
  local upstream = socket.gettime() >= refuse_until and socket.connect("127.0.0.1", server_port)
  if not upstream then
    connection:close()
    return
  end
  local self = setmetatable({}, Link)
  self.client = Peer.new(connection, function(message)
    self:request(message)
  end, function()
    self:cut_client()
  end)
  self.server = Peer.new(upstream, function(message)
    self:reply(message)
  end, function()
    self:close()
  end)
  links[self] = true
end

function Link:close()
  self.client:close()
  self.server:close()
  links[self] = nil
end

-- A request that is still on its way reaches the server even after its sender has gone.
function Link:cut_client()
  self.client:close()
  if not self.delayed_request then
    self:close()
  end
end

function Link.refuse(seconds)
  refuse_until = socket.gettime() + seconds
  if seconds > 0 then
    for link in pairs(links) do
      link:cut_client()
    end
  end
end

function Link:follow_silence()
  local silent = silent_senders[self.sender]
  self.client.silent, self.server.silent = silent, silent
end

function Link.silence(member_port)
  silent_senders[member_port or CLIENT] = true
  for link in pairs(links) do
    link:follow_silence()
  end
end

-- A fault that still waits for its reply must not start refusing after this.
function Link.heal()
  refuse_until, silent_senders = 0, {}
  for link in pairs(links) do
    link:follow_silence()
    if link.reply_rule then
      link.reply_rule.refuse = nil
    end
  end
end

function Link:hold(peer, message, rule)
  self.held = { peer = peer, message = message, due = socket.gettime() + (rule.delay or math.huge) }
end

function Link:request(message)
  if not self.sender then
    self.sender = wire.member_port(message) or CLIENT
    self:follow_silence()
  end
  local rule = self.sender == CLIENT
    and rules.judge(name_of(message), #message, wire.ticket(message))
  if not rule or rule.fault:find("_reply$") then
    self.reply_rule = rule
    return self.server:send(message)
  end
  if rule.fault ~= "cut_request" then
    self.delayed_request = true
    self:hold(self.server, message, rule)
  end
  if rule.fault ~= "hold_request" then
    self:cut_client()
  end
  if rule.refuse then
    Link.refuse(rule.refuse)
  end
end

function Link:reply(message)
  local rule = self.reply_rule
  self.reply_rule, self.delayed_request = nil, false
  if self.client.closed then
    return self:close()
  elseif not rule then
    return self.client:send(message)
  end
  if rule.fault == "cut_reply" then
    self:close()
  elseif rule.fault == "hold_reply" then
    self:hold(self.client, message, rule)
  end
  if rule.refuse then
    Link.refuse(rule.refuse)
  end
end

-- Delivers the held messages that are due by `time`, and returns when the next one is.
function Link.release(time)
  local next_due = math.huge
  for link in pairs(links) do
    local held = link.held
    if held and held.due <= time then
      link.held = nil
      held.peer:send(held.message)
    elseif held then
      next_due = math.min(next_due, held.due)
    end
  end
  return next_due
end

function Link.backlog()
  local backlog = { held = 0, unanswered = 0 }
  for link in pairs(links) do
    if link.held then
      backlog.held = backlog.held + 1
    elseif link.delayed_request then
      backlog.unanswered = backlog.unanswered + 1
    end
  end
  return backlog
end

return Link
