// Runs the examples for ../../tests: each line of input is a request, and gets one line of output.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Redis } from "ioredis";
import { Sequelize } from "sequelize";
import { Client } from "snowflaked";
import { UncertainError, update } from "../compare-and-set.js";
import { defineOrder } from "../sequelize.js";

const { TEST_ADDRESS: address, TEST_USER: user, TEST_PASSWORD: password, TEST_CA: ca } = process.env;
const ids = new Client({ address, user, password, tls: ca ? { ca: readFileSync(ca) } : undefined });
const Order = defineOrder(new Sequelize({ dialect: "postgres", host: process.env.PGHOST, logging: false }), ids);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/**
 * Tells the test what was read, and waits for its line.
 * @param {bigint} value
 */
async function addOneWhenTold(value) {
  console.log(`read ${value}`);
  await lines.next();
  return value + 1n;
}

/**
 * The usual recipe, which loses its WATCH when it reconnects.
 * @param {string} name
 */
async function updateOnAReconnectingClient(name) {
  const connection = new Redis(process.env.SNOWFLAKED_SOCKET ?? "").on("error", () => {});
  await connection.watch(name);
  const value = await addOneWhenTold(BigInt((await connection.get(name)) ?? 0));
  return (await connection.multi().set(name, String(value)).exec()) ? value : "conflict";
}

/** @type {Record<string, (argument: string) => Promise<unknown>>} */
const requests = {
  id: () => ids.nextId(),
  incr: (name) => ids.incr(name),
  unique: (name) => ids.nextUnique(name),
  number: (time) => ids.nextDaily("orders", { timeZone: "Europe/Berlin", at: new Date(time) }),
  update: (name) => update(name, (value) => value + 1n),
  "update-slowly": (name) => update(name, addOneWhenTold),
  "update-unsafely": updateOnAReconnectingClient,
  "sequelize-table": () => Order.sync().then(() => Order.tableName),
  sequelize: async (item) => {
    const rows = [await Order.create({ item }), ...(await Order.bulkCreate([{ item }, { item }]))];
    return rows.map((row) => row.getDataValue("id")).join(" ");
  },
};

for await (const line of lines) {
  const [request, argument] = line.split(" ");
  const outcome = await requests[request](argument).catch((error) =>
    error instanceof UncertainError ? "uncertain" : `error: ${error.message}`,
  );
  console.log(String(outcome));
}
process.exit();
