/** Reads INFO fields in tests. */
import type { TestClient } from './client.ts';

/** Returns the integer value of the INFO field `name`, or NaN if there is no such field. */
export async function readInfoNumber(client: TestClient, name: string): Promise<number> {
  return Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(await client.call<string>('INFO'))?.[1]);
}
