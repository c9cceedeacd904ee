// One ID, then three in one request.
import { Client } from "snowflaked";

const ids = new Client(); // finds the socket, and reads SNOWFLAKED_SOCKET
console.log(await ids.nextId());
console.log((await ids.nextIds(3)).join("\n"));
ids.close();
