// The retry loop on Mongoose, with its optimisticConcurrency. bench/harness/team.lua has the protocol.
const mongoose = require("mongoose");
const readline = require("node:readline");
const timers = require("node:timers/promises");

const TIMEOUT = 15;

const [uri, base, cap, work] = process.argv.slice(2);
const now = () => (performance.timeOrigin + performance.now()) / 1000;
const sleep = (seconds) => timers.setTimeout(Math.max(0, seconds * 1000));

const Player = mongoose.model(
  "Player",
  new mongoose.Schema(
    { _id: Number, name: String, level: Number, gold: Number },
    { optimisticConcurrency: true, versionKey: "version", autoCreate: false, autoIndex: false },
  ),
);

async function attempt(id) {
  const player = await Player.findById(id);
  if (player._id !== id) throw new Error("another player was read");
  if (work === "get") return true;
  player.gold += 1;
  try {
    await player.save();
    return true;
  } catch (error) {
    if (error instanceof mongoose.Error.VersionError) return false;
    throw error;
  }
}

async function call(id, deadline) {
  let retried = 0;
  while (!(await attempt(id))) {
    if (now() >= deadline) return { ok: false, retried };
    await sleep(Math.random() * Math.min(cap, base * 2 ** Math.min(retried, 62)));
    retried += 1;
  }
  return { ok: true, retried };
}

async function run(start, stop, callers) {
  let [inTime, successes, failures, retries, slowest] = [0, 0, 0, 0, 0];
  async function caller(id) {
    let began = now();
    while (began < stop) {
      const { ok, retried } = await call(id, began + TIMEOUT);
      const ended = now();
      inTime += ok && ended <= stop;
      successes += ok;
      failures += !ok;
      retries += retried;
      slowest = Math.max(slowest, ended - began);
      began = ended;
    }
  }
  await sleep(start - now());
  await Promise.all(Array.from({ length: callers }, (_, i) => caller(i + 1)));
  console.log([inTime, successes, failures, retries, slowest].join(" "));
}

async function main() {
  await mongoose.connect(uri);
  console.log(`ready Mongoose ${mongoose.version}`);
  for await (const order of readline.createInterface({ input: process.stdin })) {
    await run(...order.split(" ").map(Number));
  }
  await mongoose.disconnect();
}

main();
