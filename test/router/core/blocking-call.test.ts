import { describeBlocking } from './blocking-scenarios.ts';

describeBlocking({});
