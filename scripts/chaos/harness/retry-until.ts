/** Waits on a cluster whose nodes may be dead or paused, so that any request can fail or hang. */
import { type Condition, waitUntil, withTimeout } from '../../system/wait-until.ts';
import { UserError } from '../../terminal/user-error.ts';

/** Valkey and Redis take about 20 s to fail over with their default node timeout. */
export const RECOVERY_TIMEOUT_MS = 90_000;
const ATTEMPT_TIMEOUT_MS = 5000;
const POLL_MS = 50;

/** The cluster did not reach the expected state in time. This is a finding, not a failure of the run. */
export class RecoveryTimeoutError extends UserError {}

/**
 * Resolves to the first truthy result of `condition`. Unlike `waitUntil`, it retries if `condition` throws or hangs.
 */
export async function retryUntil<T>(
  description: string,
  condition: Condition<T>,
  timeoutMs = RECOVERY_TIMEOUT_MS,
): Promise<T> {
  let lastFailure = '';
  const tryCondition = () => {
    lastFailure = '';
    return withTimeout(Promise.try(condition), ATTEMPT_TIMEOUT_MS).catch((error: Error) => {
      lastFailure = ` The last attempt failed: ${error.message}`;
      return undefined;
    });
  };
  return waitUntil<T>(tryCondition, { description, timeoutMs, intervalMs: POLL_MS }).catch((error: Error) => {
    throw new RecoveryTimeoutError(error.message + lastFailure);
  });
}
