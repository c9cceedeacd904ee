import { existsSync, lstatSync, statSync } from "node:fs";
import { join } from "node:path";
import { Unreachable } from "./errors.js";

const SYSTEM_SOCKET = "/run/snowflaked/ids.sock";

/** The system's socket comes first, because a private daemon's IDs can collide with a cluster's. */
export function findSocket(): string {
  try {
    if (statSync(SYSTEM_SOCKET, { throwIfNoEntry: false })) return SYSTEM_SOCKET;
  } catch {
    return SYSTEM_SOCKET; // connecting will name the reason
  }
  const { TMPDIR, XDG_RUNTIME_DIR } = process.env;
  const user = process.getuid?.();
  const directories = [join(TMPDIR || "/tmp", `snowflaked-${user}`)];
  if (XDG_RUNTIME_DIR) directories.unshift(join(XDG_RUNTIME_DIR, "snowflaked"));
  const directory = directories.find((candidate) => existsSync(join(candidate, "ids.sock")));
  if (!directory) {
    throw new Unreachable(`there is no socket at ${SYSTEM_SOCKET} or in ${directories[0]}; start snowflaked, or name its socket`);
  }
  const found = lstatSync(directory);
  if (!found.isDirectory() || found.uid !== user || found.mode & 0o022) {
    throw new Unreachable(`${directory} is not a directory private to this user; remove it or name another socket`);
  }
  return join(directory, "ids.sock");
}

export function checkSocket(path: string): string {
  if (/^((tcp|rediss?):\/\/.*|[^/]*:\d+)$/.test(path.trim())) {
    throw new TypeError("a socket is a file's path; for TCP, start the daemon with --listen and give the client an address");
  }
  return path;
}

export function parseAddress(address: string): { host: string; port: number } {
  const match = /^(?:\[([^\]/@]+)\]|([^:/@\s]+)):(\d{1,5})$/.exec(address.trim());
  if (!match || Number(match[3]) > 65535) {
    // The address is not quoted: written as a URL, it may hold a password.
    throw new TypeError("the address must be a host and a port, such as ids.example.com:7379");
  }
  return { host: match[1] ?? match[2], port: Number(match[3]) };
}
