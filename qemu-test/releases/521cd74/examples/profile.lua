-- SPDX-License-Identifier: MIT OR Apache-2.0
-- For LuaJIT's own profiler, which knows nothing of pmu_notify:
--
--   LD_PRELOAD=libpmu_notify_preload.so PMU_NOTIFY_EVENT=page-faults:u luajit -jp profile.lua
--
-- Page faults blame allocate, and cycles:u blames compute.

local function allocate()
  local kept = {}
  for i = 1, 2000 do
    kept[i] = string.rep("x", 4000) .. i
  end
  return #kept
end

local function compute()
  local x = 1
  for i = 1, 40000000 do
    x = (x * 31 + i) % 1000003
  end
  return x
end

allocate()
compute()
