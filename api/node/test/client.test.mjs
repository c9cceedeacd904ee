// These need a daemon at $SNOWFLAKED_SOCKET. docs/examples/run starts one, and has the tests with restarts and faults.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, Fake, Refusal, Uncertain, Unreachable } from "../dist/index.js";

test("the fake answers as the daemon does", async (t) => {
  const [genuine, fake] = [new Client(), new Fake()];
  t.after(() => genuine.close());
  const at = new Date("2027-01-01T23:30:00Z");
  for (const [expected, call] of [
    [null, (c) => c.get("node")],
    ["1", (c) => c.incr("node")],
    ["9223372036854775806", (c) => c.incr("node", 2n ** 63n - 3n)],
    ["9223372036854775807", (c) => c.nextUnique("node")],
    ["ERR", (c) => c.incr("node")],
    ["ERR", (c) => c.incr("node", -0.5)],
    ["9223372036854775807", (c) => c.get("node")],
    ["1", (c) => c.nextSequence("node")],
    ["20270101-000001", (c) => c.nextDaily("node", { at })],
    ["20270102-000001", (c) => c.nextDaily("node", { at, timeZone: "Asia/Tokyo" })],
    ["1", (c) => c.get("node:20270102")],
    ["ERR", (c) => c.incr("é".repeat(257))],
    ["ERR", (c) => c.nextIds(0)],
    [5000, async (c) => new Set(await c.nextIds(5000)).size],
  ]) {
    for (const client of [genuine, fake]) {
      assert.equal(await call(client).catch((error) => error.code), expected, `${client.constructor.name}: ${call}`);
    }
  }
  const [drawn, faked] = [BigInt(await genuine.nextId()), BigInt(await fake.nextId())];
  assert.ok(Math.abs(Number((drawn - faked) >> 22n)) < 600_000, "the fake's IDs hold the time");
});

test("the fake refuses when told to, and applies only an uncertain write", async () => {
  const fake = new Fake();
  fake.refuse("FROZEN");
  await assert.rejects(fake.incr("n"), (error) => error instanceof Refusal && error.code === "FROZEN");
  fake.refuse("UNCERTAIN");
  await assert.rejects(fake.incr("n"), Uncertain);
  fake.resume();
  assert.equal(await fake.get("n"), "1");
});

test("concurrent first calls get a number each, and close ends the client", async () => {
  const client = new Client();
  const numbers = await Promise.all(Array.from({ length: 200 }, (_, n) => (n % 2 ? client.nextId() : client.nextUnique("crowd"))));
  assert.equal(new Set(numbers).size, 200);
  client.close();
  await assert.rejects(client.nextId(), /closed/);
});

test("options that cannot work say why", async () => {
  for (const [options, message] of [
    [{ socket: "localhost:7379" }, /--listen/],
    [{ socket: "a.sock", address: "localhost:1" }, /not both/],
    [{ address: "redis://:secret@localhost:1" }, /^(?!.*secret).*host and a port/],
    [{ tls: {} }, /needs an address/],
    [{ timeoutMs: 0 }, /timeoutMs/],
  ]) {
    assert.throws(() => new Client(options), message);
  }
  const lost = new Client({ socket: "none.sock", patienceMs: 0 });
  await assert.rejects(lost.incr("n"), (error) => error instanceof Unreachable && /none\.sock/.test(error.message));
});
