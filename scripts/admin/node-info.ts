/** Reads what one node reports about itself and its cluster. Valkey and Redis use the same reply formats. */
import { parseInfo, parseInfoValue } from '../../node/protocol/info-text.ts';
import type { Reply } from '../../node/protocol/reply-parser.ts';
import { parseFields } from '../../router/core/index.ts';

const FINAL_MIGRATION_STATES = ['success', 'failed', 'cancelled'];

/** Sends a read-only command to one node. */
export type Query = (...args: string[]) => Promise<Reply>;

/** The fields of INFO and CLUSTER INFO, by name. */
export type InfoFields = Record<string, string>;

/** One line of CLUSTER NODES. */
export interface NodeLine {
  id: string;
  /** `host:port`. */
  address: string;
  busPort: number;
  flags: string[];
  primaryId: string | undefined;
  /** Unparsed slot fields, such as `0-5460`, or `[7->-id]` for an open slot. */
  slots: string[];
}

/** A node's own line of CLUSTER NODES, with the rest of what it reports. */
export interface NodeInfo extends NodeLine {
  info: InfoFields;
  /** All lines of its CLUSTER NODES. */
  view: NodeLine[];
}

function parseNodeLine(line: string): NodeLine {
  const [id, addresses, flags, primaryId, , , , , ...slots] = line.trim().split(' ');
  const [address, busAddress] = addresses.split('@');
  return {
    id,
    address,
    busPort: Number.parseInt(busAddress, 10),
    flags: flags.split(','),
    primaryId: primaryId === '-' ? undefined : primaryId,
    slots,
  };
}

/** A node that has met no other reports no host for itself, so its line gets `address`, where it was reached. */
export async function readClusterNodes(query: Query, address: string): Promise<NodeLine[]> {
  const lines = String(await query('CLUSTER', 'NODES')).trim();
  return lines
    .split('\n')
    .map(parseNodeLine)
    .filter(({ flags }) => !flags.includes('handshake'))
    .map((line) => (/^:\d+$/.test(line.address) ? { ...line, address } : line));
}

/** Reads CLUSTER INFO and the `sections` of INFO, or its default sections if none is given. */
export async function readInfoFields(query: Query, ...sections: string[]): Promise<InfoFields> {
  return parseInfo((await Promise.all([query('INFO', ...sections), query('CLUSTER', 'INFO')])).join('\r\n'));
}

export function findOwnLine(view: NodeLine[]): NodeLine | undefined {
  return view.find(({ flags }) => flags.includes('myself'));
}

export async function readNodeInfo(query: Query, address: string, ...sections: string[]): Promise<NodeInfo> {
  const [view, info] = await Promise.all([readClusterNodes(query, address), readInfoFields(query, ...sections)]);
  const ownLine = findOwnLine(view);
  if (!ownLine) throw new Error(`CLUSTER NODES of ${address} has no line flagged myself.`);
  return { ...ownLine, info, view };
}

/** Parses the `name=value,...` lists of the INFO fields whose names match `pattern`. */
export function parseInfoLists(info: InfoFields, pattern: RegExp): Record<string, string>[] {
  return Object.entries(info).flatMap(([name, value]) => (pattern.test(name) ? [parseInfoValue(value)] : []));
}

export function countKeys(info: InfoFields): number {
  return parseInfoLists(info, /^db\d+$/).reduce((keyCount, { keys }) => keyCount + Number(keys), 0);
}

/** Parses the reply to CLUSTER GETSLOTMIGRATIONS, which lists the most recent migration first. */
export function parseMigrations(reply: Reply): { state: string; message: string; hasEnded: boolean }[] {
  return (Array.isArray(reply) ? reply : []).map(parseFields).map(({ state, message }) => ({
    state: String(state),
    message: String(message ?? ''),
    hasEnded: FINAL_MIGRATION_STATES.includes(String(state)),
  }));
}
