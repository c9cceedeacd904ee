import { setTimeout as sleep } from "node:timers/promises";
import type { ConnectionOptions } from "node:tls";
import { checkSocket, findSocket, parseAddress } from "./addresses.js";
import { Connection, type Reply, type Settings } from "./connection.js";
import { mayPass, Uncertain } from "./errors.js";

export interface Options {
  /** The daemon's Unix socket. The default is $SNOWFLAKED_SOCKET, the system's, or else this user's. */
  socket?: string;
  /** The host:port of a daemon that was started with --listen, in place of `socket`. */
  address?: string;
  /** Encrypts the connection to `address`. `{}` trusts the usual authorities. */
  tls?: ConnectionOptions;
  user?: string;
  password?: string;
  /** How long to keep retrying. The default is 5,000, and 0 turns retrying off. */
  patienceMs?: number;
  /** How long to wait for one answer. The default is 5,000. */
  timeoutMs?: number;
}

export interface DailyOptions {
  /** Such as "Europe/Berlin". The default is UTC. Every caller of a name must give the same zone. */
  timeZone?: string;
  /** The default is now. */
  at?: Date;
}

const MAX_BACKOFF_MS = 100;

/**
 * Talks to one daemon. It connects on first use, and rides out a restart or a brief refusal.
 * Every number is a string, since a Number would lose digits. Call `close` to let the process end.
 */
export class Client {
  readonly #patienceMs: number;
  // IDs have a connection of their own, so that counters waiting for etcd cannot hold them up.
  readonly #ids: Connection;
  readonly #others: Connection;
  #closed = false;

  constructor({ socket, address, tls, user, password, patienceMs = 5000, timeoutMs = 5000 }: Options = {}) {
    if (socket && address) throw new TypeError("give a socket or an address, not both");
    if (tls && !address) throw new TypeError("TLS is for TCP, so it needs an address");
    if (!(timeoutMs > 0 && patienceMs >= 0)) throw new RangeError("timeoutMs must be above 0, and patienceMs cannot be negative");
    const tcp = address && { ...parseAddress(address), tls };
    let path = tcp ? "" : checkSocket(socket || process.env.SNOWFLAKED_SOCKET || "");
    // Staying with the first socket found keeps a restart from switching to an unrelated daemon.
    const settings = (): Settings => ({ ...(tcp || { path: (path ||= findSocket()) }), username: user, password, timeoutMs });
    this.#ids = new Connection(settings);
    this.#others = new Connection(settings);
    this.#patienceMs = patienceMs;
  }

  async nextId(): Promise<string> {
    return (await this.#call(["NEXTID"])) as string;
  }

  /** Returns up to 100,000 IDs in increasing order. */
  async nextIds(count: number): Promise<string[]> {
    return (await this.#call(["NEXTID", String(count)])) as string[];
  }

  /** Returns the next number of a sequence: unique in the cluster, with gaps. */
  async nextSequence(name: string): Promise<string> {
    return (await this.#call(["NEXTSEQ", name])) as string;
  }

  /**
   * Adds one to a counter and returns a value that no other call gets.
   * Unlike `incr`, it repeats a write that may have been applied, which can skip a number.
   */
  async nextUnique(name: string): Promise<string> {
    return (await this.#call(["INCR", name])) as string;
  }

  /** Returns a number such as 20270102-000123, which is `nextUnique` of the counter name:20270102. */
  async nextDaily(name: string, { timeZone = "UTC", at = new Date() }: DailyOptions = {}): Promise<string> {
    const day = dayOf(at, timeZone);
    return `${day}-${(await this.nextUnique(`${name}:${day}`)).padStart(6, "0")}`;
  }

  /** Adds to a counter and returns the new value. After `Uncertain` it may have been applied. */
  async incr(name: string, by: number | bigint = 1): Promise<string> {
    const words = String(by) === "1" ? ["INCR", name] : ["INCRBY", name, String(by)]; // a user may be granted INCR alone
    return (await this.#call(words, true)) as string;
  }

  /** Returns a counter's value, or null if it does not exist. */
  async get(name: string): Promise<string | null> {
    return (await this.#call(["GET", name])) as string | null;
  }

  close(): void {
    this.#closed = true;
    this.#ids.close();
    this.#others.close();
  }

  /** @internal */
  protected send(words: string[], exact: boolean): Promise<Reply> {
    return (words[0] === "NEXTID" ? this.#ids : this.#others).send(words, exact);
  }

  async #call(words: string[], exact = false): Promise<Reply> {
    const deadline = performance.now() + this.#patienceMs;
    for (let backoff = 1; !this.#closed; backoff = Math.min(2 * backoff, MAX_BACKOFF_MS)) {
      try {
        return await this.send(words, exact);
      } catch (error) {
        const repeatable = mayPass(error) || (error instanceof Uncertain && !exact);
        if (!repeatable || performance.now() >= deadline) throw error;
      }
      await sleep(backoff);
    }
    throw new Error("the snowflaked client is closed");
  }
}

// Making a calendar takes longer than a round trip.
const calendars = new Map<string, Intl.DateTimeFormat>();

function dayOf(at: Date, timeZone: string): string {
  const calendar = calendars.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, year: "numeric", month: "2-digit", day: "2-digit" });
  calendars.set(timeZone, calendar);
  const parts = Object.fromEntries(calendar.formatToParts(at).map(({ type, value }) => [type, value]));
  return parts.year + parts.month + parts.day;
}
