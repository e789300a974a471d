/** Opens `metrics-port`, if it is set. Only then are the HTTP server and the Prometheus client loaded. */

import type { FeatureContext } from '../execution/feature-context.ts';
import type { ListenForMetrics } from './http.ts';
import { METRICS_PORT } from './settings.ts';

export const MAX_METRICS_CONNECTIONS = 64;

export async function registerMetrics(context: FeatureContext, listen: ListenForMetrics): Promise<void> {
  if (context.config.get(METRICS_PORT).value === 0) return;
  const { serveHttp } = await import('./http.ts');
  await serveHttp(context, listen, MAX_METRICS_CONNECTIONS);
}
