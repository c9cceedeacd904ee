// One ID, then three in one request, with ioredis.
import { client, nextId, retrying } from "./snowflaked.js";

console.log(await nextId());

const ids = /** @type {string[]} */ (await retrying(() => client.call("NEXTID", 3)));
console.log(ids.join("\n"));

client.disconnect();
