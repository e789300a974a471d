/** KEEPREF, DELREF and ACKED: how deleting an entry treats the consumer groups that refer to it. */
import type { Args } from '../../../protocol/args.ts';

const POLICIES = ['KEEPREF', 'DELREF', 'ACKED'] as const;

export type ReferencePolicy = (typeof POLICIES)[number];

export function parseReferencePolicy(args: Args, index: number): ReferencePolicy | undefined {
  return POLICIES.find((policy) => args.is(index, policy));
}
