/** Builds the command that restores the elements of a blocking pop whose reply never reached the client. */
import type { Reply } from './reply-parser.ts';

export type PushCommand = 'LPUSH' | 'RPUSH' | 'ZADD';

/** `reply` is that of a successful BLPOP, BRPOP, BLMPOP, BZPOPMIN, BZPOPMAX or BZMPOP, decoded as latin1. */
export function buildRestoreCommand(push: PushCommand, reply: Reply[]): string[] {
  const [key, ...popped] = (reply as unknown[]).flat(2).map(String);
  // Reversed, list elements regain their order, and each score precedes its member. NX keeps a score set since the pop.
  return [push, key, ...(push === 'ZADD' ? ['NX'] : []), ...popped.reverse()];
}
