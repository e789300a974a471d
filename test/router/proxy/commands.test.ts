import { describeCommands } from './command-scenarios.ts';

describeCommands({});
