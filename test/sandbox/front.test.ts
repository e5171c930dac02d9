import { expect } from 'chai';
import { direct, jsonClient, newNamespace, sharedSandbox, until } from '../support/sandbox.js';

describe('the sandbox front', () => {
  it('keeps clusters apart', async () => {
    const { server, ca, token, auditEvents } = await sharedSandbox();
    const path = `/api/v1/namespaces/${await newNamespace('c-m-east', 'local')}/configmaps`;
    const seen = until('c-m-east', `${path}/a`);
    const answer = await jsonClient({ url: server('c-m-east'), ca, token }).create(path, {
      metadata: { name: 'a' },
    });
    expect(answer.status).to.equal(201);
    await seen;
    expect((await direct('local').get(`${path}/a`)).status).to.equal(404);
    expect(auditEvents('c-m-east').map((event) => event.requestURI)).to.include(path);
  });
});
