// One ID, then three, with ioredis. Keep IDs as strings or BigInt: a Number loses digits.
import Redis from "ioredis";

const path = process.env.SNOWFLAKED_SOCKET || "/run/snowflaked/ids.sock";
const snowflaked = new Redis({ path });

console.log(await snowflaked.call("NEXTID"));

for (const id of await snowflaked.call("NEXTID", 3)) {
  console.log(id);
}

await snowflaked.quit();
