-- For wrk. The arguments are files, each a body to post; thread i talks to port $WRK_PORT_i.
local threads, requests, turn = {}, {}, 0
not_200 = 0  -- wrk's own count starts at 400

function setup(thread)
  table.insert(threads, thread)
  thread.addr = wrk.lookup(wrk.host, os.getenv("WRK_PORT_" .. #threads))[1]
end

function init(paths)
  for i, path in ipairs(paths) do
    local file = assert(io.open(path, "rb"))
    requests[i] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status)
  if status ~= 200 then not_200 = not_200 + 1 end
end

function done(summary, latency)
  for _, thread in ipairs(threads) do not_200 = not_200 + thread:get("not_200") end
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "duration_us": %d, "median_us": %d, "p99_us": %d, '
      .. '"not_200": %d, "socket_errors": %d}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    not_200, errors.connect + errors.read + errors.write + errors.timeout))
end
