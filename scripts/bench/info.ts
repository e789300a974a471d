/** Reads INFO fields of a benchmarked server. */
import { parseInfo } from '../../node/protocol/info-text.ts';
import type { BenchmarkServer } from './server.ts';

/** Returns the field `name` of `INFO section`, or undefined if there is none. */
export async function readInfoField(
  { connection }: BenchmarkServer,
  section: string,
  name: string,
): Promise<string | undefined> {
  return parseInfo(String(await connection.call('INFO', section)))[name];
}
