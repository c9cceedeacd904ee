// One ID, then three, with node-redis. It shows the calls only: it has no timeout and no retries.
// Keep IDs as strings or BigInt: a Number loses digits.
import { createClient } from "redis";

const path = process.env.SNOWFLAKED_SOCKET || "/run/snowflaked/ids.sock";
const snowflaked = createClient({ socket: { path, tls: false } });
snowflaked.on("error", (error) => console.error(error.message)); // it reconnects by itself
await snowflaked.connect();

console.log(await snowflaked.sendCommand(["NEXTID"]));

/** @type {string[]} */
const ids = await snowflaked.sendCommand(["NEXTID", "3"]);
console.log(ids.join("\n"));

await snowflaked.close();
