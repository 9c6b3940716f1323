// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A caller with no supplier, who hands over the QPs that it has made.

use crate::own::Own;
use crate::pair::{next, server_addr, Pair};
use crate::{accept_all, verbs};
use ibaccord::ffi::{ibv_qp_state::*, ibv_qp_type::IBV_QPT_RC};
use ibaccord::{Bind, Connect, ConnectWith, Event, OwnQp, OwnQps};

pub fn handed_qps_carry_data_and_come_back() {
    let mut pair = Pair::new(OwnQps, verbs(), &Bind::default(), &accept_all());
    let device = match std::env::var("LAB_FABRIC").as_deref() {
        Ok("ib") => "sim1",
        _ => "rxe1",
    };
    pair.client.enter();
    let mut own = Own::new();
    let qps = [(); 2].map(|()| own.create_qp(device, IBV_QPT_RC));
    // SAFETY: `Own` never destroys a QP.
    let lent = qps.map(|qp| unsafe { OwnQp::from_raw(qp) });
    let with = ConnectWith {
        user_data: 7,
        qps: lent.into(),
    };
    let brief = Connect {
        cm_timeout: Some(17),
        cm_retries: Some(5),
        ..Connect::default()
    };
    let (accord, endpoint) = (&mut pair.client.accord, pair.client.endpoint);
    let started = accord.connect_with(endpoint, server_addr(), &brief, with);
    let conn = started.unwrap().conn;

    next!(pair.client, Event::Up(_));
    next!(pair.client, Event::Returned(spare));
    next!(pair.server, Event::Up(_));
    let held = pair.client.accord.qps(conn).unwrap()[0].as_ptr();
    let at = qps.iter().position(|qp| qp.as_ptr() == held).unwrap();
    let (used, other) = (qps[at], qps[1 - at]);
    assert_eq!((spare.as_ptr(), spare.was_used), (other.as_ptr(), false));
    assert_eq!([used, other].map(Own::state), [IBV_QPS_RTS, IBV_QPS_RESET]);
    assert_eq!(pair.client.accord.user_data(conn).unwrap(), 7);

    Own::send_nothing(used);
    next!(pair.server, Event::Message { data, .. });
    assert_eq!(data, b"");

    pair.client.accord.close(conn).unwrap();
    next!(pair.client, Event::Down(_));
    next!(pair.client, Event::Returned(spent));
    assert_eq!((spent.as_ptr(), spent.was_used), (used.as_ptr(), true));
    assert_eq!(Own::state(used), IBV_QPS_ERR);
}
