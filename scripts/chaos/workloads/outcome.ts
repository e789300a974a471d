/** Classifies an error by whether its command may have executed. */
import { SlotkeepError } from '../../../client/index.ts';
import type { Outcome } from '../check/history.ts';

/** SDK error codes, and error prefixes of the router and nodes, that guarantee that the command did not execute. */
const DID_NOT_RUN = new Set([
  'UNREACHABLE',
  'UNAVAILABLE',
  'OVERTAKEN',
  'QUEUE_FULL',
  'CLUSTERDOWN',
  'TRYAGAIN',
  'LOADING',
  'READONLY',
  'NOREPLICAS',
  'EXECABORT',
]);

export function classifyError(error: unknown): Outcome {
  return error instanceof SlotkeepError && DID_NOT_RUN.has(error.replyCode ?? error.code) ? 'failed' : 'unknown';
}
