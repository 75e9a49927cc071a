-- The rule `slip`: a payment's further insert is stored exactly when the payment is.
local slips = {}

-- `check` is the checker's state, and `stored` has the slips by `_id`.
function slips.check(check, stored)
  local of_payment = {}
  for id, slip in pairs(stored) do
    local claim = check.claims[slip.payment]
    if not (claim and check:places(claim.call, 1)[1]) then
      check:violation("slip", "%s is stored without its payment %s", id, slip.payment)
    elseif of_payment[slip.payment] then
      check:blame("slip", claim.call, "has two slips")
    end
    of_payment[slip.payment] = id
  end
  for _, call in ipairs(check.calls) do
    local slip = call.op == "pay" and of_payment[call.id]
    if call.op == "pay" and not slip and check:places(call, 1)[1] then
      check:blame("slip", call, "is stored without a slip")
    elseif slip and call.outcome == "ok" and call.inserted ~= slip then
      check:blame(
        "slip",
        call,
        "named the slip %s, but %s is stored",
        tostring(call.inserted),
        slip
      )
    end
  end
end

return slips
