export { Client, type DailyOptions, type Options } from "./client.js";
export { type Code, Refusal, Uncertain, Unreachable } from "./errors.js";
export { Fake } from "./fake.js";
