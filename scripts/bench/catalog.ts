/** The benchmark's rows. A row's module is loaded only when it runs. */
export const ROWS = {
  start: () => import('./rows/start.ts'),
  strings: () => import('./rows/strings.ts'),
  'ways-in': () => import('./rows/ways-in.ts'),
  values: () => import('./rows/values.ts'),
  skew: () => import('./rows/skew.ts'),
  connections: () => import('./rows/connections.ts'),
  mixed: () => import('./rows/mixed.ts'),
  memory: () => import('./rows/memory.ts'),
  defaults: () => import('./rows/defaults.ts'),
  growth: () => import('./rows/growth.ts'),
  script: () => import('./rows/script.ts'),
  durable: () => import('./rows/durable.ts'),
  snapshot: () => import('./rows/snapshot.ts'),
  load: () => import('./rows/load.ts'),
  commands: () => import('./rows/commands.ts'),
  'collection-memory': () => import('./rows/collection-memory.ts'),
  router: () => import('./rows/router.ts'),
  faults: () => import('./rows/faults.ts'),
  sdk: () => import('./rows/sdk.ts'),
  'idle-connections': () => import('./rows/idle-connections.ts'),
  eviction: () => import('./rows/eviction.ts'),
  release: () => import('./rows/release.ts'),
  scale: () => import('./rows/scale.ts'),
  churn: () => import('./rows/churn.ts'),
};

export type RowName = keyof typeof ROWS;
export const ROW_NAMES = Object.keys(ROWS) as RowName[];
/** These rows take an hour or more with all servers and rounds, so they run only when named. */
export const LONG_ROW_NAMES: RowName[] = ['scale', 'churn'];
