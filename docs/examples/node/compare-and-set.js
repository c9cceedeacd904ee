// Compare-and-set with ioredis that is safe across a restart or a crash of the daemon.
//
// A WATCH lasts only as long as its connection. A client that reconnects sends the EXEC on the
// new one, where it overwrites blindly and can rewind the counter. So each attempt here has
// a connection of its own, which never reconnects.
import { connect, retrying } from "./snowflaked.js";

const MAX_CONFLICTS = 100;

/** The write was sent, and may have been applied. */
export class UncertainError extends Error {}

/** @typedef {(value: bigint) => bigint | Promise<bigint>} Change */

/**
 * Replaces a counter's value, which is 0 if it is missing, and returns the new one.
 * @param {string} name
 * @param {Change} change may be called several times
 */
export async function update(name, change) {
  for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
    const value = await retrying(() => attempt(name, change));
    if (value !== null) return value;
  }
  throw new Error(`others changed ${name} ${MAX_CONFLICTS} times in a row; use INCRBY if you can`);
}

/**
 * Returns null if somebody else changed the counter first.
 * @param {string} name
 * @param {Change} change
 */
async function attempt(name, change) {
  const connection = connect({ reconnect: false });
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
