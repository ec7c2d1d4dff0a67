-- For wrk: sends the lines of a file in turn, and ends with a line of figures.

local requests, sent = {}, 0

function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3, summary.requests, failed)
end
