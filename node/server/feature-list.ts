/**
 * The features that need only a FeatureContext, one line each. Their order is not significant. Features that depend on
 * other features are wired in composition.ts.
 */
export { registerBitmaps } from '../types/bitmap/feature.ts';
export { registerBloom } from '../types/bloom/feature.ts';
export { registerGeo } from '../types/geo/feature.ts';
export { registerHashes } from '../types/hash/feature.ts';
export { registerHyperLogLog } from '../types/hyperloglog/feature.ts';
export { registerLists } from '../types/list/feature.ts';
export { registerSets } from '../types/set/feature.ts';
export { registerSortedSets } from '../types/sorted-set/feature.ts';
export { registerStreams } from '../types/stream/feature.ts';
export { registerStrings } from '../types/string/feature.ts';
export { registerThrottle } from '../types/throttle/feature.ts';
