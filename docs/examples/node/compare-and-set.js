// Compare-and-set with ioredis that is safe across a restart or a crash of the daemon.
//
// A WATCH lasts only as long as its connection, and a SET that is sent on a new one can rewind the counter.
// So each attempt here has a connection of its own, which never reconnects.
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";

const SOCKET = process.env.SNOWFLAKED_SOCKET || "/run/snowflaked/ids.sock";
const MAX_CONFLICTS = 100;
const PATIENCE_MS = 5000;
const RETRIED = /^(CLOCKBEHIND|CLOCKAHEAD|NOSLOT|STORAGE|UNAVAILABLE) |^Connection is closed/;

/** The write was sent, and may have been applied. */
export class UncertainError extends Error {}

/** @typedef {(value: bigint) => bigint | Promise<bigint>} Change */

/**
 * Replaces a counter's value, which is 0 if it is missing, and returns the new one.
 * @param {string} name
 * @param {Change} change may be called several times
 */
export async function update(name, change) {
  let deadline = Infinity;
  for (let conflicts = 0; conflicts < MAX_CONFLICTS; ) {
    try {
      const value = await attempt(name, change);
      if (value !== null) return value;
      conflicts++;
    } catch (error) {
      deadline = Math.min(deadline, performance.now() + PATIENCE_MS);
      if (!(error instanceof Error && RETRIED.test(error.message)) || performance.now() > deadline) throw error;
      await sleep(50);
    }
  }
  throw new Error(`others changed ${name} ${MAX_CONFLICTS} times in a row; use INCRBY if you can`);
}

/**
 * Returns null if somebody else changed the counter first.
 * @param {string} name
 * @param {Change} change
 */
async function attempt(name, change) {
  const connection = new Redis(SOCKET, { retryStrategy: null, commandTimeout: PATIENCE_MS, enableReadyCheck: false });
  connection.on("error", () => {}); // the commands fail too
  try {
    await connection.watch(name);
    const value = await change(BigInt((await connection.get(name)) ?? 0));
    await connection.multi({ pipeline: false });
    await connection.set(name, String(value), "KEEPTTL");
    // Up to here nothing is written, so a failure is safe to retry.
    const replies = await connection.exec().catch((cause) => {
      throw new UncertainError(`${name} may have been set to ${value}`, { cause });
    });
    const refusal = replies?.[0][0];
    if (refusal?.message.startsWith("UNCERTAIN ")) throw new UncertainError(`${name} may have been set to ${value}`, { cause: refusal });
    if (refusal) throw refusal;
    return replies ? value : null;
  } finally {
    connection.disconnect();
  }
}
