/** Rate limiting. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { throttle } from './command.ts';

export function registerThrottle({ commands }: FeatureContext): void {
  commands.add('throttle', [throttle]);
}
