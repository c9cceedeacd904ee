// One ID, then three, with node-redis. Keep IDs as strings or BigInt: a Number loses digits.
import { createClient } from "redis";

const path = process.env.SNOWFLAKED_SOCKET || "/run/snowflaked/ids.sock";
const snowflaked = createClient({ socket: { path } });
snowflaked.on("error", (error) => console.error(error.message)); // it reconnects by itself
await snowflaked.connect();

console.log(await snowflaked.sendCommand(["NEXTID"]));

for (const id of await snowflaked.sendCommand(["NEXTID", "3"])) {
  console.log(id);
}

await snowflaked.close();
