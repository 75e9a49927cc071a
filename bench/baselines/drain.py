"""bench/writers/drain.lua on pymongo, with a thread for each caller."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pymongo

CLAIM = {"$set": {"state": "taken"}, "$inc": {"gold": 1, "version": 1}}

client = pymongo.MongoClient(sys.argv[1])
jobs, callers, claimed = client.get_default_database().players, int(sys.argv[2]), []


def connect(_):
    client.admin.command("sleep", millis=100, lock="none")


def drain(_):
    while job := jobs.find_one_and_update(
        {"state": "ready"}, CLAIM, sort=[("_id", 1)], return_document=pymongo.ReturnDocument.AFTER
    ):
        claimed.append(job["_id"])


with ThreadPoolExecutor(callers) as threads:
    list(threads.map(connect, range(callers)))
    began = time.time()
    list(threads.map(drain, range(callers)))
    print(time.time() - began, *claimed)
