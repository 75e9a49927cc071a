"""The retry loop on pymongo. bench/harness/team.lua has the protocol."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pymongo

TIMEOUT = 15

players = pymongo.MongoClient(sys.argv[1]).get_default_database().players
base, cap = map(float, sys.argv[2:4])
only_reads = sys.argv[4:] == ["get"]


def attempt(key):
    player = players.find_one({"_id": key})
    assert player["_id"] == key
    if only_reads:
        return True
    guard = {"_id": key, "version": player["version"]}
    update = {"$set": {"gold": player["gold"] + 1, "version": player["version"] + 1}}
    return players.update_one(guard, update).matched_count == 1


def call(key, deadline):
    retries = 0
    while not attempt(key):
        if time.time() >= deadline:
            return False, retries
        time.sleep(random.uniform(0, min(cap, base * 2 ** min(retries, 62))))
        retries += 1
    return True, retries


def run(key, start, stop):
    in_time = successes = failures = retries = slowest = 0
    time.sleep(max(0, start - time.time()))
    began = time.time()
    while began < stop:
        ok, retried = call(key, began + TIMEOUT)
        ended = time.time()
        in_time += ok and ended <= stop
        successes += ok
        failures += not ok
        retries += retried
        slowest = max(slowest, ended - began)
        began = ended
    return in_time, successes, failures, retries, slowest


def obey(start, stop, callers):
    keys = range(1, int(callers) + 1)
    with ThreadPoolExecutor(len(keys)) as threads:
        *counts, slowest = zip(*threads.map(lambda key: run(key, start, stop), keys))
    print(*map(sum, counts), max(slowest), flush=True)


print("ready pymongo", pymongo.version, flush=True)
for order in sys.stdin:
    obey(*map(float, order.split()))
