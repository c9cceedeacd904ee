import { threadId } from "node:worker_threads";
import { Client } from "./client.js";
import type { Reply } from "./connection.js";
import { type Code, refusal } from "./errors.js";

// The default layout, and the daemon's limits.
const EPOCH_MS = 1288834974657n;
const SLOTS = 1024n;
const PER_TICK = 4096n;
const MAX_BATCH = 100_000;
const MAX_NAME_BYTES = 512;

// Parallel test workers take different slots and the fakes of one share a position, so that tests can share a table.
const slot = BigInt(process.pid * 31 + threadId) % SLOTS;
let position = 0n;

function nextId(): string {
  const now = (BigInt(Date.now()) - EPOCH_MS) * PER_TICK;
  position = now > position ? now : position + 1n;
  return String(((position / PER_TICK) * SLOTS + slot) * PER_TICK + (position % PER_TICK));
}

function add(values: Map<string, bigint>, name: string, by = "1"): string {
  if (!/^-?\d+$/.test(by)) throw refusal("ERR value is not an integer or out of range");
  const value = (values.get(name) ?? 0n) + BigInt(by);
  if (value !== BigInt.asIntN(64, value)) throw refusal("ERR increment or decrement would overflow");
  values.set(name, value);
  return String(value);
}

/** A Client for tests that keeps its numbers in memory. It does not retry, so a test sees a failure at once. */
export class Fake extends Client {
  readonly #counters = new Map<string, bigint>();
  readonly #sequences = new Map<string, bigint>();
  #refusing?: Code;

  constructor() {
    super({ socket: "unused", patienceMs: 0 });
  }

  /** Refuses every call with the code, until `resume`. With UNCERTAIN a write is applied all the same. */
  refuse(code: Code): void {
    this.#refusing = code;
  }

  resume(): void {
    this.#refusing = undefined;
  }

  /** @internal */
  protected override async send(words: string[]): Promise<Reply> {
    if (!this.#refusing) return this.#apply(words);
    if (this.#refusing === "UNCERTAIN") this.#apply(words);
    throw refusal(`${this.#refusing} the test told the fake to refuse`);
  }

  #apply([command, argument, by]: string[]): Reply {
    if (command === "NEXTID") {
      if (argument === undefined) return nextId();
      const length = Number(argument);
      if (!Number.isInteger(length) || length < 1 || length > MAX_BATCH) throw refusal(`ERR the count must be from 1 to ${MAX_BATCH}`);
      return Array.from({ length }, nextId);
    }
    if (Buffer.byteLength(argument) > MAX_NAME_BYTES) throw refusal(`ERR a name is limited to ${MAX_NAME_BYTES} bytes`);
    if (command === "GET") return this.#counters.get(argument)?.toString() ?? null;
    return add(command === "NEXTSEQ" ? this.#sequences : this.#counters, argument, by);
  }
}
