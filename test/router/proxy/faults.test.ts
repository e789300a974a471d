import { describeFaults } from './fault-scenarios.ts';

describeFaults({}, ['a primary is killed', 'a primary freezes', 'a slot migrates'], true);
