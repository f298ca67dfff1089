-- Posts one JSON-RPC body again and again, and prints what wrk measured as JSON.
-- Arguments: the body, in which {key} stands for a random key, and text that each reply must hold.
local body, expected
local threads = {}
failed = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  body, expected = args[1], args[2]
  math.randomseed(os.time())
end

function request()
  return wrk.format("POST", nil, nil, (body:gsub("{key}", math.random(100000))))
end

function response(status, _, reply)
  if status ~= 200 or not reply:find(expected, 1, true) then
    if failed == 0 then io.stderr:write("unexpected reply: " .. reply:sub(1, 400) .. "\n") end
    failed = failed + 1
  end
end

function done(summary, latency)
  print(string.format('{"calls":%d,"failed":%d,"seconds":%f,"median_ms":%f,"p99_ms":%f}',
    summary.requests, threads[1]:get("failed"), summary.duration / 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
