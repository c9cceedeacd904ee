// A connection with a timeout, and the retry loop, with ioredis. Copy this file into your application.
// Keep IDs as strings or BigInt: a Number loses digits.
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";

const PATIENCE_MS = 5000;
const RETRIED = /^(CLOCKBEHIND|CLOCKAHEAD|NOSLOT|STORAGE|UNAVAILABLE|UNCERTAIN) |^Connection is closed/;

const address = process.env.IDS_URL || process.env.SNOWFLAKED_SOCKET || "/run/snowflaked/ids.sock";

/** @param {{ reconnect: boolean }} options */
export function connect({ reconnect }) {
  const connection = new Redis(address, {
    lazyConnect: true,
    connectTimeout: PATIENCE_MS,
    commandTimeout: PATIENCE_MS,
    retryStrategy: () => (reconnect ? 50 : null),
    // Without these two, ioredis would resend an increment whose reply was lost.
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
    enableReadyCheck: false,
    stringNumbers: true,
  });
  return connection.on("error", () => {}); // the commands fail too, and are handled there
}

/** Call client.disconnect() to let the process end. */
export const client = connect({ reconnect: true });

/** @param {unknown} error */
function mayPass(error) {
  return error instanceof Error && (error.name === "MaxRetriesPerRequestError" || RETRIED.test(error.message));
}

/**
 * Repeats an attempt through a restart or a brief refusal.
 * @template Result
 * @param {() => Promise<Result>} attempt
 */
export async function retrying(attempt) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!mayPass(error) || performance.now() > deadline) throw error;
    }
    await sleep(50);
  }
}

/**
 * Returns a unique number from NEXTID, NEXTSEQ or INCR.
 * A retry may skip a number, so send an INCR that must count exactly through `client`.
 * @param {string} command
 * @param {string[]} args
 */
export const draw = (command, ...args) => retrying(async () => String(await client.call(command, ...args)));

export const nextId = () => draw("NEXTID");
