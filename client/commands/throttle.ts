/** The method for the server's built-in rate limiter. */

import { definePositional, type Key } from './define.ts';
import * as readers from './replies.ts';

export const throttle = {
  clThrottle: definePositional<[key: Key, maxBurst: number, count: number, periodSeconds: number, quantity?: number]>()(
    'CL.THROTTLE',
    readers.tuple({
      isLimited: readers.boolean,
      limit: readers.count,
      remaining: readers.count,
      retryAfterSeconds: readers.count,
      resetAfterSeconds: readers.count,
    }),
  ),
};
