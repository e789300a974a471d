/** Behaviour that differs between Valkey releases, so that Slotkeep cannot match all of them. */
import type { Step } from '../../support/workloads/workload.ts';

export interface ReleaseDifferences {
  /** Returns true if `step` is excluded from the comparison. */
  skipsStep(step: Step): boolean;
  /** Applied to the replies of both servers before they are compared. */
  normalizeReply(raw: string): string;
}

/** test/node/types/upstream-fixes.test.ts covers what this leaves out. */
const BEFORE_9_2: ReleaseDifferences = {
  // The result of 0 times infinity depends on the order of the keys.
  skipsStep: (step) =>
    step.some(
      (args) =>
        args[0].startsWith('ZINTER') &&
        args.includes('WEIGHTS') &&
        args.slice(args.indexOf('WEIGHTS')).some((arg) => /^(0|[+-]?inf)$/.test(arg)),
    ),
  // The lag includes trimmed entries.
  normalizeReply: (raw) => raw.replace(/\nlag\r\n:-?\d+/g, '\nlag\r\n:0'),
};

const SINCE_9_2: ReleaseDifferences = {
  // EXEC takes conditions, which Slotkeep does not have.
  skipsStep: (step) => step.some((args) => args[0] === 'EXEC' && args.length > 1),
  // Valkey's B+tree encoding does not preserve negative zero.
  normalizeReply: (raw) => raw.replaceAll('$2\r\n-0\r\n', '$1\r\n0\r\n').replaceAll(',-0\r\n', ',0\r\n'),
};

/** `info` is Valkey's reply to INFO. */
export function getReleaseDifferences(info: string): ReleaseDifferences {
  return /^valkey_version:9\.[01]\./m.test(info) ? BEFORE_9_2 : SINCE_9_2;
}
