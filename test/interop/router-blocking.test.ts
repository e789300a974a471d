import { describeBlocking } from '../router/core/blocking-scenarios.ts';

describeBlocking({ reference: 'valkey' });
