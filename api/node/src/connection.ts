import { Redis, type RedisOptions } from "ioredis";
import { refusal, Uncertain, Unreachable } from "./errors.js";

/** Integers arrive as text too, since a Number would lose digits. */
export type Reply = string | string[] | null;

export type Settings = Pick<RedisOptions, "path" | "host" | "port" | "tls" | "username" | "password"> & { timeoutMs: number };

/** One connection at a time. ioredis's own reconnection is off, because it hides whether a failed request was sent. */
export class Connection {
  readonly #settings: () => Settings;
  #redis?: Redis;
  #ready: Promise<void> = Promise.resolve();

  constructor(settings: () => Settings) {
    this.#settings = settings;
  }

  /** Makes one attempt. An exact write that may have been applied throws Uncertain. */
  async send([command, ...args]: string[], exact: boolean): Promise<Reply> {
    const redis = !this.#redis || this.#redis.status === "end" ? this.#open() : this.#redis;
    let sent = false;
    try {
      await this.#ready;
      sent = redis.status === "ready" && redis.stream.writable;
      return (await redis.call(command, ...args)) as Reply;
    } catch (thrown) {
      const cause = thrown as Error;
      const refused = cause.name === "ReplyError";
      if (!refused || !sent) this.#drop(redis);
      if (refused) throw refusal(cause.message);
      if (sent && exact) throw new Uncertain("UNCERTAIN the write was sent but not answered, so it may have been applied", { cause });
      throw new Unreachable(`cannot reach snowflaked: ${cause.message}`, { cause });
    }
  }

  close(): void {
    if (this.#redis) this.#drop(this.#redis);
  }

  #drop(redis: Redis): void {
    if (this.#redis === redis) this.#redis = undefined;
    if (redis.status !== "end") redis.disconnect();
  }

  #open(): Redis {
    const { timeoutMs, username, password, ...where } = this.#settings();
    const redis = new Redis({
      ...where,
      protocol: 2,
      lazyConnect: true,
      connectTimeout: timeoutMs,
      commandTimeout: timeoutMs,
      retryStrategy: null,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      stringNumbers: true,
    });
    // connect() says only that the connection is closed, and the event says why.
    let reason: Error | undefined;
    redis.on("error", (error: Error) => (reason = error));
    this.#ready = redis.connect().then(
      async () => {
        // Sent here and not by ioredis, so that any refusal of it is the call's error.
        if (username || password) await redis.auth(username || "default", password ?? "");
      },
      (closed: Error) => Promise.reject(reason ?? closed),
    );
    return (this.#redis = redis);
  }
}
