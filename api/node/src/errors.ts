// Nothing was applied, and the same request may succeed later.
const PASSING_CODES = ["CLOCKBEHIND", "CLOCKAHEAD", "NOSLOT", "STORAGE", "UNAVAILABLE"] as const;

export type Code = (typeof PASSING_CODES)[number] | "UNCERTAIN" | "EXHAUSTED" | "FROZEN" | "NOAUTH" | "WRONGPASS" | "NOPERM" | "ERR";

/** No daemon answered. */
export class Unreachable extends Error {
  override name = "Unreachable";
}

/** The daemon's answer when it will not do what was asked. The message gives the code, the cause and the remedy. */
export class Refusal extends Error {
  override name = "Refusal";

  get code(): Code {
    return this.message.split(" ", 1)[0] as Code;
  }
}

/** A counter write may have been applied. */
export class Uncertain extends Refusal {
  override name = "Uncertain";
}

export function refusal(line: string): Refusal {
  return line.startsWith("UNCERTAIN ") ? new Uncertain(line) : new Refusal(line);
}

export function mayPass(error: unknown): boolean {
  return error instanceof Unreachable || (error instanceof Refusal && PASSING_CODES.some((code) => code === error.code));
}
