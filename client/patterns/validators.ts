/** Validators for the arguments and options of the patterns. Imported as `validate`, as in `validate.signal`. */
import { createArgumentError } from '../errors.ts';
import { CALL_VALIDATORS, createIntegerValidator, type Validator } from '../options.ts';

export const DAY_MS = 86_400_000;

export const boolean: Validator = CALL_VALIDATORS.buffers;
export const signal: Validator = CALL_VALIDATORS.signal;
export const callback: Validator = (value) => (typeof value === 'function' ? undefined : 'a function');
/** A lone surrogate would reach the server as U+FFFD, so that two names could collide. */
export const nonEmptyText: Validator = (value) =>
  typeof value === 'string' && value !== '' && !/\p{Surrogate}/u.test(value)
    ? undefined
    : 'a non-empty, well-formed string';
/** At most a century, so that a timestamp stays exact as a Lua number. */
export const durationMs = (min: number): Validator => createIntegerValidator(min, 36_500 * DAY_MS);
export function numberInRange(min: number, max: number): Validator {
  return (value) =>
    typeof value === 'number' && value >= min && value <= max ? undefined : `a number from ${min} to ${max}`;
}
export const leaseMs: Validator = createIntegerValidator(50, DAY_MS);
export const partitions: Validator = createIntegerValidator(1, 1024);
/** Limits the items that one script processes, so that no script blocks the server for long. */
export const batchSize: Validator = createIntegerValidator(1, 1000);

export function requireValid<T>(value: T | undefined, label: string, validator: Validator): T {
  const expected = validator(value);
  if (expected) throw createArgumentError(`The ${label} must be ${expected}.`);
  return value as T;
}

export function requireText(value: string, label: string): string {
  return requireValid(value, label, nonEmptyText);
}
