import pickle

import pytest

from mmseg_ext.errors import DatasetError, Issue, IssueCode, raise_issues


def test_raise_issues_truncates_message_and_keeps_unique_issues():
    issues = [Issue(str(i), IssueCode.MISSING_MASK, f'Issue {i}.') for i in range(12)]
    with pytest.raises(DatasetError, match='12 errors') as error:
        raise_issues(issues * 2)
    assert 'Issue 9.' in str(error.value)
    assert 'Issue 10.' not in str(error.value)
    assert pickle.loads(pickle.dumps(error.value)).issues == tuple(issues)
