/** The patterns on real Valkey. */
import { describe } from 'vitest';
import { describePatterns } from '../client/patterns/scenarios.ts';
import { useCluster } from '../support/index.ts';

describe('a Valkey cluster', () => describePatterns(useCluster({ reference: 'valkey' })));
