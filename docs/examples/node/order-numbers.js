// Order numbers that start again each day, such as 20270101-000123.
import { draw } from "./snowflaked.js";

// The zone is named here, because hosts in different zones would disagree on the day.
const calendar = new Intl.DateTimeFormat("en", { timeZone: "Europe/Berlin", year: "numeric", month: "2-digit", day: "2-digit" });

export async function orderNumber(placed = new Date()) {
  const parts = Object.fromEntries(calendar.formatToParts(placed).map(({ type, value }) => [type, value]));
  const day = parts.year + parts.month + parts.day;
  // Each day has a counter of its own. One that expires at midnight would give some number twice.
  const number = await draw("INCR", `orders:${day}`);
  return `${day}-${number.padStart(6, "0")}`;
}
