/** Classifies the error replies which mean that a command did not run, and may succeed later or on another node. */

import type { Buf } from '../../node/protocol/bytes.ts';
import type { Catalog } from './catalog.ts';
import { encodeCommands, forEachCommand } from './codec.ts';
import { Routing } from './command-policies.ts';

export const REDIRECT = /^(MOVED|ASK) (\d+) \[?(.*?)\]?:(\d+)$/;
const TRANSIENT_ERROR = /^(TRYAGAIN|CLUSTERDOWN|LOADING|MASTERDOWN) /;
/** The errors of a primary that has just become a replica. */
const DEMOTION_ERROR = /^(READONLY |UNBLOCKED force unblock)/;
/**
 * The exact texts of Valkey, Redis and Slotkeep 0.1.0, which do not mark script errors. If a script's name follows, a
 * command inside that script raised the error.
 */
const SERVER_ERROR_TEXT = new RegExp(
  `^(${[
    '(MOVED|ASK) \\d+ ',
    'TRYAGAIN (Multiple keys|Slots? )',
    'CLUSTERDOWN (Hash slot|The (cluster|slot)|This shard)',
    'LOADING \\w+ is loading',
    'MASTERDOWN Link',
    "READONLY (You can't write|Can not run)",
    'NOSCRIPT No matching script',
  ].join('|')})(?!.* script: )`,
);

export function isTransientError(error: string, isCluster: boolean): boolean {
  return TRANSIENT_ERROR.test(error) || (isCluster && DEMOTION_ERROR.test(error));
}

export function isRetryable(error: string, isCluster: boolean): boolean {
  return isTransientError(error, isCluster) || (isCluster && REDIRECT.test(error));
}

export function hasServerErrorText(error: string): boolean {
  return SERVER_ERROR_TEXT.test(error);
}

/**
 * Builds the same EVAL, EVALSHA or FCALL on the same keys, but for a script that is empty or does not exist. A server
 * that rejects `command` also rejects the probe.
 */
export function buildScriptProbe(command: Buf, catalog: Catalog): Buf {
  const probe: string[] = [];
  forEachCommand(command, (args) => {
    probe.push(args.getText(0), catalog.find(args).routing === Routing.EvalSha ? '0'.repeat(40) : '');
    const keysEnd = Math.min(3 + Number(args.getExcerpt(2)), args.count);
    for (let index = 2; index < keysEnd; index++) probe.push(args.getText(index));
  });
  return encodeCommands([probe], 'latin1');
}
