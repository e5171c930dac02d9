import { expect } from 'chai';
import { webhookPortIn } from '../../src/kube/webhooks.js';

describe("the webhook port among an operator's arguments", () => {
  for (const [args, port] of [
    ['--metrics-port=8080 --webhook-port=10250', 10_250],
    ['-webhook-server-port 9444 run', 9444],
    ['--webhook-bind-address=0.0.0.0:8443', 8443],
    ['--webhook-port=1 --webhookPort=2', 2],
    ['--webhook-port=0', undefined],
    ['--port=8080 --webhook-timeout=10', undefined],
  ] as const) {
    it(`is ${port} for ${args}`, () => expect(webhookPortIn(args.split(' '))).to.equal(port));
  }
});
